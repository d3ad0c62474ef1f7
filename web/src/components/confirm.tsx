// The confirmation dialog. Every change is made from one, which first shows what the change will affect.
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
  /** The form is valid. The button also waits for the preview. */
  readonly isReady?: boolean;
  readonly isDestructive?: boolean;
  /** Sends the request. By default, it sends the change as previewed. */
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
  // A second click may arrive before the render that disables the button.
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
    // Let the browser close the dialog, so that it restores the focus.
    if (!error) return element.open ? element.close() : close();
    setPending(false);
    setFailure(error);
    if (error instanceof ApiError && error.status === 409) change.reload();
    if (!element.open) element.showModal();
  }

  return (
    // A dialog that is closed during its request stays mounted, to reopen if the request fails.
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
            // The second click of a double click must not confirm a preview that the first click opened.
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
  /** Shows the button. An open dialog stays even if its button is no longer offered. */
  readonly isOffered?: boolean;
  readonly children: (close: () => void) => ReactNode;
}

/** A button that opens a dialog. Viewers do not see it. */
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
