/** TLS, beyond what a `tls://` address gives. Certificates and keys are PEM, as text or in a file. */
export interface TlsOptions {
  /** The authority to trust, in place of the system's. */
  readonly ca?: string | undefined;
  readonly caFile?: string | undefined;
  /** The client's certificate, for a server that asks for one. */
  readonly cert?: string | undefined;
  readonly certFile?: string | undefined;
  /** That certificate's private key. */
  readonly key?: string | undefined;
  readonly keyFile?: string | undefined;
  /** For a server with `handshake_first`. */
  readonly handshakeFirst?: boolean | undefined;
}

/** How to reach a NATS store. Give one kind of credentials at most. With a folder as the store, all are ignored. */
export interface NatsOptions {
  /** With `pass`. */
  readonly user?: string | undefined;
  readonly pass?: string | undefined;
  readonly token?: string | undefined;
  /** A user's NKey seed, which starts with `SU`. */
  readonly nkey?: string | undefined;
  /** A `.creds` file. It is read again at each reconnection, so it can be replaced while in use. */
  readonly credsFile?: string | undefined;
  /** The text of a `.creds` file. */
  readonly creds?: string | undefined;
  /** Insists on TLS. */
  readonly tls?: true | TlsOptions | undefined;
  /** The JetStream domain that holds the buckets. */
  readonly domain?: string | undefined;
  /** Keeps this store apart from others in the same account. It may also end the address, as in `nats://host/prod`. */
  readonly namespace?: string | undefined;
  /** For the buckets that this connection makes: 1 to 5. The default is 3 on a cluster, and otherwise 1. */
  readonly replicas?: number | undefined;
  /** The subjects on which answers arrive. The default is `_INBOX`. */
  readonly inboxPrefix?: string | undefined;
}
