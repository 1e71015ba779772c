# Ollama's own chat route, which streams JSON lines.
url: http://localhost:11434/api/chat
body: {model: llama3.2, messages: "{{messages}}", options: {temperature: 0}}
reply: message.content
done: done
