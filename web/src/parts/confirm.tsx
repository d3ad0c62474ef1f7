// Every change is made from a dialog that says first what it will affect.
import { type UseQueryResult, useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import { send } from "../api/client.js";
import { sentence } from "../format.js";
import { useMayWrite } from "../hooks.js";
import { Loading } from "./loaded.js";

export interface Closable {
  readonly close: () => void;
}

interface ConfirmProps extends Closable {
  readonly title: string;
  readonly verb: string;
  readonly isReady?: boolean;
  readonly isDestructive?: boolean;
  readonly perform: () => Promise<unknown>;
  readonly children: ReactNode;
}

export function Confirm({ title, verb, isReady = true, isDestructive, perform, close, children }: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => dialog.current?.showModal(), []);
  // Closed by the browser, which then gives the focus back.
  const dismiss = (): void => dialog.current?.close();
  const action = useMutation({ mutationFn: perform, onSuccess: dismiss });
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={close}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          action.mutate();
        }}
      >
        <h2 id={id}>{title}</h2>
        {children}
        {action.error && <Refusal error={action.error} />}
        <div className="actions">
          <button type="button" onClick={dismiss}>
            Close
          </button>
          <button
            type="submit"
            className={isDestructive ? "danger" : "primary"}
            disabled={!isReady || action.isPending}
          >
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Refusal({ error }: { readonly error: Error }) {
  return (
    <p className="failure" role="alert">
      {error.message.startsWith("--") ? error.message : sentence(error.message)}
    </p>
  );
}

export function useDryRun<Effect>(path: string, body: object): UseQueryResult<Effect> {
  return useQuery({
    queryKey: ["dry run", path, body],
    queryFn: ({ signal }) => send<Effect>(path, { ...body, dry_run: true }, "POST", signal),
    gcTime: 0,
  });
}

export function Preview<Effect>({
  of,
  children,
}: {
  readonly of: UseQueryResult<Effect>;
  readonly children: (effect: Effect) => ReactNode;
}) {
  if (of.error) return <Refusal error={of.error} />;
  return (
    <div className="preview" aria-live="polite">
      {of.data === undefined ? <Loading /> : children(of.data)}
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
