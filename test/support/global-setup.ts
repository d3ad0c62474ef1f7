import { installMinio } from "../../scripts/minio.mjs";

export const setup = installMinio;

// The tests fill their buckets with the AWS client, which would warn of its own later releases.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
