# A bot behind OAuth 2.0 client credentials. The token is fetched again before it expires, or after a 401.
auth:
  url: https://login.example.com/oauth/token
  headers: {Content-Type: application/x-www-form-urlencoded}
  body: {grant_type: client_credentials, client_id: safedialbench, client_secret: "${BOT_KEY}"}
  token: access_token
url: https://bot.example.com/chat
headers: {Authorization: "Bearer {{token}}"}
body: {conversation: "{{session}}", text: "{{message}}"}
reply: answer.text
