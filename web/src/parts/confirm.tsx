// Every change is made from a dialog that says first what it will affect.
import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import type { Change } from "../api/change.js";
import { ApiError } from "../api/client.js";
import { useMayWrite } from "../hooks.js";
import { reportFailure } from "./failures.js";
import { Loading } from "./loaded.js";

export interface Closable {
  readonly close: () => void;
}

interface ConfirmProps extends Closable {
  readonly title: string;
  readonly verb: string;
  readonly change: Change<unknown>;
  /** Besides that its preview is shown. */
  readonly isReady?: boolean | undefined;
  readonly isDestructive?: boolean;
  /** By default the change as it was previewed. */
  readonly perform?: () => Promise<unknown>;
  readonly children: ReactNode;
}

export function Confirm({
  title,
  verb,
  change,
  isReady = true,
  isDestructive,
  perform = change.perform,
  close,
  children,
}: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const [isPending, setPending] = useState(false);
  // A second click may come before the render that disables the button.
  const isSending = useRef(false);
  const [failure, setFailure] = useState<Error>();
  useEffect(() => dialog.current?.showModal(), []);
  const maySubmit = isReady && change.effect !== undefined && !isPending;

  async function submit(): Promise<void> {
    if (!maySubmit || isSending.current) return;
    isSending.current = true;
    setPending(true);
    setFailure(undefined);
    const error = await perform().then(
      () => undefined,
      (thrown: Error) => thrown,
    );
    isSending.current = false;
    const element = dialog.current;
    if (!element) return error && reportFailure(title, error);
    // Closed by the browser, which then gives the focus back.
    if (!error) return element.open ? element.close() : close();
    setPending(false);
    setFailure(error);
    if (error instanceof ApiError && error.status === 409) change.reload();
    if (!element.open) element.showModal();
  }

  return (
    // One that is closed while its request is under way stays, to open again if that fails.
    <dialog ref={dialog} aria-labelledby={id} onClose={() => isSending.current || dialog.current?.open || close()}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit();
        }}
      >
        <h2 id={id}>{title}</h2>
        {children}
        {failure && failure.message !== change.error?.message && <Refusal error={failure} />}
        <div className="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
          <button
            type="submit"
            className={isDestructive ? "danger" : "primary"}
            disabled={!maySubmit}
            // The second half of a double click must not confirm a preview that the first half brought up.
            onClick={(event) => event.detail > 1 && event.preventDefault()}
          >
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Refusal({ error, children }: { readonly error: Error; readonly children?: ReactNode }) {
  return (
    <div className="failure" role="alert">
      <p>{error.message}</p>
      {children}
    </div>
  );
}

export function Preview<Effect>({
  of: { effect, error, reload },
  children,
}: {
  readonly of: Change<Effect>;
  readonly children: (effect: Effect) => ReactNode;
}) {
  if (error) {
    const mayPass = !(error instanceof ApiError) || error.status === 0 || error.status >= 500;
    return (
      <Refusal error={error}>
        {mayPass && (
          <button type="button" onClick={reload}>
            Try again
          </button>
        )}
      </Refusal>
    );
  }
  return (
    <div className="preview" aria-live="polite">
      {effect === undefined ? <Loading /> : children(effect)}
    </div>
  );
}

interface ActionProps {
  readonly label: string;
  readonly isPrimary?: boolean;
  /** An open dialog outlives its button, whose reason may go while it is being read. */
  readonly isOffered?: boolean;
  readonly children: (close: () => void) => ReactNode;
}

/** A viewer sees none. */
export function Action({ label, isPrimary, isOffered = true, children }: ActionProps) {
  const [isOpen, setOpen] = useState(false);
  if (!useMayWrite()) return null;
  return (
    <>
      {isOffered && (
        <button type="button" className={isPrimary ? "primary" : undefined} onClick={() => setOpen(true)}>
          {label}
        </button>
      )}
      {isOpen && children(() => setOpen(false))}
    </>
  );
}
