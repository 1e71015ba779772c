# Any route in the style of OpenAI's chat completions. Without `stream`, write message for delta.
url: https://bot.example.com/v1/chat/completions
headers: {Authorization: "Bearer ${BOT_KEY}"}
body: {model: support-bot, stream: true, messages: "{{messages}}"}
reply: choices[0].delta.content || choices[0].delta.refusal
