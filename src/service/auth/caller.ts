/** The identity that an authenticator established for a request. */
export interface Caller {
  /** Stable and unique for each identity. The history shows it, and it scopes idempotency keys. */
  readonly name: string;
  readonly roles: readonly string[];
  /** Null for a caller without a project. */
  readonly projectId: string | null;
  /** True for a Keystone identity, whose default access rules are Placement's. */
  readonly isKeystoneUser?: boolean;
}

export type HeaderReader = Pick<Headers, 'get'>;

export interface RequestTarget {
  readonly method: string;
  /** The URL's path, including the mount point. */
  readonly path: string;
}

/** Returns null if `headers` have no valid credential. `target` is given for requests to the Placement API only. */
export type Authenticator = (headers: HeaderReader, target?: RequestTarget) => Promise<Caller | null> | Caller | null;
