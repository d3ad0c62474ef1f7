import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { queries, send } from "../api/client.js";
import logo from "../logo.svg";
import { Refusal } from "../parts/confirm.js";

export function SignIn() {
  const [token, setToken] = useState("");
  const signIn = useMutation({
    mutationFn: () => send("/session", { token }),
    onSuccess: () => queries.resetQueries(),
  });
  return (
    <main className="sign-in">
      <title>Sign in · freshet</title>
      <form
        className="panel"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate();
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
        {signIn.error && <Refusal error={signIn.error} />}
        <button type="submit" className="primary" disabled={signIn.isPending}>
          Sign in
        </button>
        <p className="muted">
          Whoever runs this store can make you one with <code>freshet token create</code>.
        </p>
      </form>
    </main>
  );
}
