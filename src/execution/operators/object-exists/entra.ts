// Entra ID credentials have their own file, so that users with a key or a signature do not load the library.
import { DefaultAzureCredential, type DefaultAzureCredentialOptions, type TokenCredential } from "@azure/identity";

/** Uses a service principal's variables, a workload or managed identity, or the login of a developer's tool. */
export const entraCredential = (options: DefaultAzureCredentialOptions): TokenCredential =>
  new DefaultAzureCredential(options);
