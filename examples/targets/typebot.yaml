# A published Typebot whose flow loops on a text input. Put its public id in place of my-typebot.
start:
  url: https://typebot.io/api/v1/typebots/my-typebot/startChat
  body: {}
  session: sessionId
url: https://typebot.io/api/v1/sessions/{{session}}/continueChat
body:
  message: {type: text, text: "{{message}}"}
  textBubbleContentFormat: markdown
reply: messages[?type == 'text'].content.markdown
