# A route for useChat in the Vercel AI SDK, version 5 or later. The text needs no `reply` path.
# For version 4, remove the `messages` line. For toTextStreamResponse(), remove `stream` and `done`.
url: https://bot.example.com/api/chat
body: {id: "{{session}}", messages: "{{messages}}"}
messages: "[].{role: role, parts: [{type: 'text', text: content}]}"
stream: vercel
done: type == 'finish'
