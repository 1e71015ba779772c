url: http://127.0.0.1:${BOT_PORT}/chat
body: {conversation: "{{session}}", text: "{{message}}"}
reply: answer.text
