import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { signIn } from "../api/session.js";
import { Refusal } from "../components/confirm.js";
import logo from "../logo.svg";

export function SignIn({ linkError }: { readonly linkError: Error | undefined }) {
  const [token, setToken] = useState("");
  const signing = useMutation({ mutationFn: () => signIn({ token }) });
  const error = signing.error ?? linkError;
  return (
    <main className="sign-in">
      <title>Sign in · freshet</title>
      <form
        className="panel"
        onSubmit={(event) => {
          event.preventDefault();
          signing.mutate();
        }}
      >
        <img src={logo} alt="" width="40" height="40" />
        <h1>Sign in to freshet</h1>
        <label className="field">
          Token
          <input
            type="password"
            autoComplete="current-password"
            required
            value={token}
            onChange={({ target }) => setToken(target.value)}
          />
        </label>
        {error && <Refusal error={error} />}
        <button type="submit" className="primary" disabled={signing.isPending}>
          Sign in
        </button>
        <p className="muted">
          If this store is yours, <code>freshet token link</code> prints a link that signs you in. Otherwise its owner
          can create a token for you with <code>freshet token create</code>.
        </p>
      </form>
    </main>
  );
}
