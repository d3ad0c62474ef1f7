// The loading, empty and error states of a view.
import type { ReactNode } from "react";
import { Link } from "wouter";
import { ApiError, type Listing } from "../api/client.js";

interface Result<Data> {
  readonly data: Data | undefined;
  readonly error: Error | null;
  refetch(): unknown;
}

export function Empty({ title, children }: { readonly title: string; readonly children: ReactNode }) {
  return (
    <div className="empty">
      <strong>{title}</strong>
      <div>{children}</div>
    </div>
  );
}

export function Loading() {
  return (
    <p className="loading" role="status">
      Loading… <span>This is taking a while. If it continues, run freshet doctor to check the store.</span>
    </p>
  );
}

export function Failure({ error, retry }: { readonly error: Error; readonly retry: () => unknown }) {
  return (
    <div className="failure" role="alert">
      <p>{error.message}</p>
      {error instanceof ApiError && error.status === 404 ? (
        <Link href="/">Go to the overview</Link>
      ) : (
        <button type="button" onClick={() => retry()}>
          Try again
        </button>
      )}
    </div>
  );
}

/** Renders a query's result. Old data stays while the server is unreachable, since a banner reports that. */
export function Loaded<Data>({
  result,
  children,
}: {
  readonly result: Result<Data>;
  readonly children: (data: Data) => ReactNode;
}) {
  const { data, error, refetch } = result;
  const isAway = error instanceof ApiError && error.status === 0;
  if (data === undefined) return error ? <Failure error={error} retry={refetch} /> : <Loading />;
  return (
    <>
      {error && !isAway && <Failure error={error} retry={refetch} />}
      {children(data)}
    </>
  );
}

export function More({ listing }: { readonly listing: Listing<unknown> }) {
  return (
    listing.more && (
      <button type="button" className="more" onClick={listing.more}>
        Show more
      </button>
    )
  );
}
