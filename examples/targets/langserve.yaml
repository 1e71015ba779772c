# A LangServe runnable that takes `messages`, and gives a message or a string.
# For its /stream route, write `reply: not_null(content, @)` and add `events: [data]` and `done: event == 'end'`.
url: https://bot.example.com/chat/invoke
body: {input: {messages: "{{messages}}"}}
messages: "[].{type: role == 'user' && 'human' || 'ai', content: content}"
reply: not_null(output.content, output)
