import { createToken, revokeToken } from '../../commands/tokens.ts';
import type { Actor, Role } from '../../domain/identity.ts';
import { generateSecret, hashSecret } from '../../service/auth/token.ts';
import type { DatabaseOptions } from '../../store/database.ts';
import { runWithStore } from '../local-store.ts';
import { formatTable, printResult } from '../terminal.ts';

export interface CreateFlags {
  readonly name: string;
  readonly role: Role;
  readonly project?: string;
  readonly days?: number;
}

const actor: Actor = { name: 'cli', projectScope: null };
const DAY_MS = 24 * 3600 * 1000;

/** Only the secret goes to standard output, so that a script can capture it. */
export function runCreateToken(database: DatabaseOptions, { name, role, project, days }: CreateFlags): Promise<void> {
  return runWithStore(database, async (store) => {
    const secret = generateSecret();
    const expiresAt = days === undefined ? null : store.now() + Math.ceil(days * DAY_MS);
    const command = createToken({ name, role, projectId: project, expiresAt }, hashSecret(secret));
    const { id } = await store.execute(command, { actor });
    console.error(`Created token ${id}. Its secret is shown only this once:`);
    console.log(secret);
  });
}

export function runListTokens(database: DatabaseOptions, json: boolean): Promise<void> {
  return runWithStore(database, async ({ fleet }) => {
    const tokens = [...fleet.getTable('token').values()]
      .sort((a, b) => a.createdAt - b.createdAt)
      .map(({ id, name, role, projectId, expiresAt }) => ({
        id,
        name,
        role,
        projectId,
        expiresAt: expiresAt === null ? null : new Date(expiresAt).toISOString(),
      }));
    const rows = tokens.map((token) => Object.values(token).map((cell) => cell ?? ''));
    await printResult({ json }, tokens, () => [formatTable(['ID', 'NAME', 'ROLE', 'PROJECT', 'EXPIRES'], rows)]);
  });
}

export function runRevokeToken(database: DatabaseOptions, id: string): Promise<void> {
  return runWithStore(database, async (store) => {
    await store.execute(revokeToken({ id }), { actor });
    console.error(`Revoked token ${id}.`);
  });
}
