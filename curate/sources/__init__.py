"""Where photos come from, and the stage that lists them."""
