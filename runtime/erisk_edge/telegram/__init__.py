"""The Telegram bot: consent, message intake, and the moderators' chat. It needs the `telegram` extra."""
