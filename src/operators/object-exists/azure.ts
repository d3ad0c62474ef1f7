// The account and its credentials come from the variables of the az command and of swale, or else from Entra ID.
import { BlobServiceClient, RestError, StorageSharedKeyCredential } from "@azure/storage-blob";
import { messageOf, TaskError } from "../../model/errors.js";
import { shorten } from "../../model/text.js";
import type { Environment } from "../../model/world.js";
import { splitUrl } from "./bucket-url.js";
import type { Looker } from "./sighting.js";

/** The node's own retries are the only ones. */
const options = { retryOptions: { maxTries: 1 } };

function fromConnectionString(text: string): BlobServiceClient {
  try {
    return BlobServiceClient.fromConnectionString(text.trim(), options);
  } catch (error) {
    throw new TaskError(
      `AZURE_STORAGE_CONNECTION_STRING is unusable (${messageOf(error)}); copy it from "az storage account show-connection-string"`,
    );
  }
}

async function connect(env: Environment): Promise<BlobServiceClient> {
  const setting = (...names: string[]): string | undefined =>
    names.map((name) => env[`AZURE_STORAGE_${name}`]).find(Boolean);
  const [whole, account] = [setting("CONNECTION_STRING"), setting("ACCOUNT", "ACCOUNT_NAME")];
  if (whole) return fromConnectionString(whole);
  if (!account)
    throw new TaskError("az:// needs an account; set AZURE_STORAGE_ACCOUNT, or AZURE_STORAGE_CONNECTION_STRING");
  if (!/^[a-z0-9]+$/i.test(account))
    throw new TaskError("AZURE_STORAGE_ACCOUNT must be the account's name alone, in letters and digits");
  const endpoint = setting("SERVICE_ENDPOINT", "ENDPOINT") ?? `https://${account}.blob.core.windows.net`;
  if (!/^https?:\/\//.test(endpoint) || !URL.canParse(endpoint))
    throw new TaskError(
      `${endpoint} is not an address of Blob Storage; write https://host, or http://host:port/account`,
    );

  const [key, signature] = [setting("KEY", "ACCOUNT_KEY", "ACCESS_KEY"), setting("SAS_TOKEN", "SAS_KEY")];
  if (key) return new BlobServiceClient(endpoint, new StorageSharedKeyCredential(account, key), options);
  if (signature) return new BlobServiceClient(`${endpoint}?${signature.replace(/^\?/, "")}`, undefined, options);
  const { entraCredential } = await import("./entra.js");
  return new BlobServiceClient(endpoint, entraCredential(), options);
}

function describe(error: unknown): string {
  if (!(error instanceof RestError) || error.statusCode === undefined) {
    if (!/Authentication|CredentialUnavailable/.test((error as Error).name)) return messageOf(error);
    const reason = shorten(messageOf(error).replace(/\s+/g, " "), 400);
    return `no Azure credentials (${reason}); set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or run "az login"`;
  }
  // The answer to a HEAD request has no body to say more.
  const { statusCode: status, response } = error;
  const code = response?.headers.get("x-ms-error-code");
  const isDenied = status === 401 || status === 403;
  const hint = isDenied ? "; check the credentials, and that they may read blobs (Storage Blob Data Reader)" : "";
  return `status ${status}${code ? ` (${code})` : ""}${hint}`;
}

export function azureLooker(env: Environment): Looker {
  let client: Promise<BlobServiceClient> | undefined;
  return {
    async look(url, abortSignal) {
      const [container, path] = splitUrl(url, "container", "path");
      client ??= connect(env);
      const blob = (await client).getContainerClient(container).getBlobClient(path);
      try {
        const { lastModified, contentLength, etag, metadata, copyStatus } = await blob.getProperties({ abortSignal });
        const isFolder = path.endsWith("/") || metadata?.hdi_isfolder?.toLowerCase() === "true";
        // The target of a copy is there from the start, and stays, empty, if the copy fails.
        if (isFolder || (copyStatus ?? "success") !== "success") return undefined;
        return { modifiedMs: lastModified?.getTime() ?? 0, size: contentLength ?? 0, tag: etag };
      } catch (error) {
        if (error instanceof RestError && error.statusCode === 404) return undefined;
        throw new Error(describe(error), { cause: error });
      }
    },
  };
}
