// Apart from azure.ts, so that those with a key or a signature do not load it.
import { DefaultAzureCredential, type DefaultAzureCredentialOptions, type TokenCredential } from "@azure/identity";

/** A service principal's variables, a workload or managed identity, or the login of a developer's tool. */
export const entraCredential = (options: DefaultAzureCredentialOptions): TokenCredential =>
  new DefaultAzureCredential(options);
