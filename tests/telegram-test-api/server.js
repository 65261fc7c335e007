// Runs telegram-test-api on a free loopback port, and prints the port.
const TelegramServer = require("telegram-test-api");

const listener = new TelegramServer().webServer.listen(0, "127.0.0.1", () => console.log(listener.address().port));
