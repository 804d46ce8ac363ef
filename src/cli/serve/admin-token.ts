import { randomUUID } from 'node:crypto';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { createFirstToken } from '../../commands/tokens.ts';
import { SYSTEM_ACTOR } from '../../domain/identity.ts';
import { generateSecret, hashSecret } from '../../service/auth/token.ts';
import type { Store } from '../../store/store.ts';
import type { ServeOptions } from './options.ts';

function needsAdminToken(store: Store, { auth }: ServeOptions): boolean {
  return auth === 'token' && store.fleet.getTable('token').size === 0;
}

/** Output that is not a terminal is usually logged. */
function canDisplayToken({ demo, adminTokenFile }: ServeOptions): boolean {
  return adminTokenFile === undefined && (demo || process.stdout.isTTY);
}

/** Returns false if another server has already created one. */
function createAdminToken(store: Store, secret: string): Promise<boolean> {
  return store.execute(createFirstToken(hashSecret(secret)), { actor: SYSTEM_ACTOR });
}

/** On a first start that can display it, creates the admin token and returns its secret. */
export async function createDisplayedAdminToken(store: Store, options: ServeOptions): Promise<string | undefined> {
  const secret = generateSecret();
  return needsAdminToken(store, options) && canDisplayToken(options) && (await createAdminToken(store, secret))
    ? secret
    : undefined;
}

/** On any other first start, creates the admin token and returns the path of its file. */
export async function saveAdminToken(store: Store, options: ServeOptions): Promise<string | undefined> {
  if (!needsAdminToken(store, options) || canDisplayToken(options)) return undefined;
  const secret = generateSecret();
  const file = resolve(options.adminTokenFile ?? join(options.dataDir, 'admin-token'));
  // The file is written first, so that a crash cannot leave a token whose secret is lost.
  const temporaryPath = `${file}.${randomUUID()}`;
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFile(temporaryPath, `${secret}\n`, { mode: 0o600, flush: true });
  if (!(await createAdminToken(store, secret))) {
    await rm(temporaryPath);
    return undefined;
  }
  await rename(temporaryPath, file);
  return file;
}
