import type { ReactNode } from 'react';
import { readToken, replaceToken } from '../api/token.ts';
import { Field } from '../components/fields.tsx';
import { ErrorMessage } from '../components/states.tsx';
import logoUrl from './logo.svg';

export function SignIn(): ReactNode {
  return (
    <main className="sign-in">
      <title>Sign in · Berth</title>
      <form className="card stack" action={(form) => replaceToken(String(form.get('token')).trim())}>
        <img src={logoUrl} alt="" width={36} height={36} />
        <h1>Sign in to Berth</h1>
        {readToken() && <ErrorMessage>The token is invalid, has expired or has been revoked.</ErrorMessage>}
        <Field label="Token">
          <input name="token" type="password" autoComplete="off" required />
        </Field>
        <button type="submit" className="primary">
          Sign in
        </button>
        <p className="muted">
          An admin creates tokens with <code>berth token create</code>. Yours is stored in this tab only.
        </p>
      </form>
    </main>
  );
}
