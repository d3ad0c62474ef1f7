// Vitest's global setup, which installs the servers that tests need.
import { installChromium } from "../../scripts/chromium.mjs";
import { installMinio } from "../../scripts/minio.mjs";
import { installNatsServer } from "../../scripts/nats-server.mjs";
import { installNginx } from "../../scripts/nginx.mjs";

export async function setup() {
  installChromium();
  installMinio();
  installNginx();
  await installNatsServer();
}

// The tests fill their buckets with the AWS client, which would warn of its own later releases.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
