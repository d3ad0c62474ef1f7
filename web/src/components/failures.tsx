// Shows requests that failed after the user had left the view that contained their dialog.
import { useSyncExternalStore } from "react";

interface Failure {
  readonly title: string;
  readonly message: string;
}

let failures: readonly Failure[] = [];
const changes = new EventTarget();

function keep(next: readonly Failure[]): void {
  failures = next;
  changes.dispatchEvent(new Event("change"));
}

function subscribe(listener: () => void): () => void {
  changes.addEventListener("change", listener);
  return () => changes.removeEventListener("change", listener);
}

export const reportFailure = (title: string, { message }: Error): void =>
  keep([...failures.filter((each) => each.title !== title), { title, message }]);

export function Failures() {
  return useSyncExternalStore(subscribe, () => failures).map((failure) => (
    <div key={failure.title} className="failure" role="alert">
      <p>
        <strong>“{failure.title}” failed.</strong> {failure.message}
      </p>
      <button type="button" onClick={() => keep(failures.filter((each) => each !== failure))}>
        Dismiss
      </button>
    </div>
  ));
}
