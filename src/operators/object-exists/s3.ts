// The AWS client finds credentials, region and endpoint as every AWS tool does: in variables, profiles and roles.
import { HeadObjectCommand, S3Client, type S3ClientConfig, S3ServiceException } from "@aws-sdk/client-s3";
import { messageOf } from "../../model/errors.js";
import type { Environment } from "../../model/world.js";
import { splitUrl } from "./bucket-url.js";
import type { Looker } from "./sighting.js";

async function connect(env: Environment): Promise<S3Client> {
  // The client is built into the package, so its warning about later releases does not concern the user.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  // AWS_ENDPOINT and AWS_DEFAULT_REGION are what swale and the AWS command read.
  const named = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || env.AWS_ENDPOINT;
  const { config } = new S3Client({});
  const endpoint = named || (await config.serviceConfiguredEndpoint?.());
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || (await config.region().catch(() => "us-east-1"));
  // Other servers than Amazon's seldom have a host name for each bucket. The node's own retries are the only ones.
  const settings: S3ClientConfig = { region, followRegionRedirects: true, maxAttempts: 1 };
  return new S3Client(endpoint ? { ...settings, endpoint, forcePathStyle: true } : settings);
}

function describe(error: unknown): string {
  if (!(error instanceof S3ServiceException)) {
    const lacksCredentials = (error as Error).name === "CredentialsProviderError";
    return lacksCredentials
      ? "no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
      : messageOf(error);
  }
  // The answer to a HEAD request has no body to say more.
  const status = error.$metadata.httpStatusCode;
  return status === 403
    ? "status 403; check the credentials, and that they allow s3:GetObject and s3:ListBucket"
    : `status ${status}`;
}

export function s3Looker(env: Environment): Looker {
  let client: Promise<S3Client> | undefined;
  return {
    async look(url, abortSignal) {
      const [Bucket, Key] = splitUrl(url, "bucket", "key");
      client ??= connect(env);
      try {
        const head = await (await client).send(new HeadObjectCommand({ Bucket, Key }), { abortSignal });
        return { modifiedMs: head.LastModified?.getTime() ?? 0, size: head.ContentLength ?? 0, tag: head.ETag };
      } catch (error) {
        if (error instanceof S3ServiceException && error.$metadata.httpStatusCode === 404) return undefined;
        throw new Error(describe(error), { cause: error });
      }
    },
    close: async () => (await client?.catch(() => undefined))?.destroy(),
  };
}
