format: 1
start: {url: URL/new, method: get, id: id}
url: "URL/chat/{{session}}"
headers: {Content-Type: application/json, X-Version: 2}
body: '{"text": "{{message}}"}'
reply: answer.text
