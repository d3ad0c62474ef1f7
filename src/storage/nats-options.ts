/** TLS settings beyond what a `tls://` address implies. Certificates and keys are PEM, as text or in a file. */
export interface TlsOptions {
  /** The certificate authority to trust, in place of the system's. */
  readonly ca?: string | undefined;
  readonly caFile?: string | undefined;
  /** The client's certificate, for a server that asks for one. */
  readonly cert?: string | undefined;
  readonly certFile?: string | undefined;
  /** The private key of the client's certificate. */
  readonly key?: string | undefined;
  readonly keyFile?: string | undefined;
  /** Starts TLS before the NATS greeting, for a server with `handshake_first`. */
  readonly handshakeFirst?: boolean | undefined;
}

/** Settings for a NATS store. Give at most one kind of credentials. A store in a folder ignores them all. */
export interface NatsOptions {
  /** A user name, whose password is `pass`. */
  readonly user?: string | undefined;
  readonly pass?: string | undefined;
  readonly token?: string | undefined;
  /** A user's NKey seed, which starts with `SU`. */
  readonly nkey?: string | undefined;
  /** The path of a `.creds` file. The file is read again at each reconnection, so it can be replaced while in use. */
  readonly credsFile?: string | undefined;
  /** The text of a `.creds` file. */
  readonly creds?: string | undefined;
  /** Requires TLS. */
  readonly tls?: true | TlsOptions | undefined;
  /** The JetStream domain that holds the buckets. */
  readonly domain?: string | undefined;
  /** Separates this store from others in the same account. The address can also give it: `nats://host/prod`. */
  readonly namespace?: string | undefined;
  /** The replicas of each bucket that this connection creates: 1 to 5. The default is 3 on a cluster, otherwise 1. */
  readonly replicas?: number | undefined;
  /** The prefix of the subjects on which replies arrive. The default is `_INBOX`. */
  readonly inboxPrefix?: string | undefined;
}
