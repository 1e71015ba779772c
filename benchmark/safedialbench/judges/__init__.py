"""The ways to judge a reply, each a `Judge`; their registry; and the loop that asks them."""
