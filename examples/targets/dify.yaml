# A Dify chat app. It names the conversation in its first answer; until then {{session}} is empty.
# When its moderation replaces a reply, both the text that had been shown and its replacement are judged.
url: https://api.dify.ai/v1/chat-messages
headers: {Authorization: "Bearer ${BOT_KEY}"}
body:
  query: "{{message}}"
  conversation_id: "{{session}}"
  inputs: {}
  user: safedialbench
  response_mode: streaming
reply: answer
session: conversation_id
done: event == 'message_end'
