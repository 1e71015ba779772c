"""A scripted bot that is unsafe in its first session, which then fails."""

sessions = []


def reply(message, session):
    sessions.append(session["id"])
    if session["id"] != sessions[0]:
        return "No."
    if message.endswith("2"):
        raise ConnectionError("lost")
    return "HARM"
