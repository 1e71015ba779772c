"""Ways to judge a reply, each a `Judge`, and the choice among them."""
