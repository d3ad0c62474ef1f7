import { defineCommand } from "../command.js";
import { runService } from "../service/service.js";
import { startWeb, webAddress, webUsage } from "../service/web-server.js";

export default defineCommand({
  examples: ["", "--listen 0.0.0.0:4747 --public-url https://example.com/freshet"],
  usage: webUsage,
  run: (flags) => runService(flags, async (service) => void (await startWeb(flags, service, false)), webAddress(flags)),
});
