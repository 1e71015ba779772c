# A bot on a WebSocket, which sends a reply as several messages. Each dialogue has a socket of its own.
# If the bot speaks first, add `greeting: true`. If each reply is one message, write `done: true`.
url: wss://bot.example.com/socket
headers: {Authorization: "Bearer ${BOT_KEY}"}
body: {type: message, text: "{{message}}"}
reply: type == 'token' && text
done: type == 'end'
