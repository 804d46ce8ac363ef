import type { Logger } from 'pino';
import { UnavailableError } from '../../store/errors.ts';

const TIMEOUT_MS = 5000;

/** Follows no redirect, which would send `headers` to another host. */
export async function fetchFromProvider(
  url: string,
  headers: Record<string, string> = {},
): Promise<{ status: number; text: string }> {
  const response = await fetch(url, {
    headers: { accept: 'application/json', ...headers },
    redirect: 'manual',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  return { status: response.status, text: await response.text() };
}

/** Logs `cause` and returns the error for the caller: 503, not 401, because the token may be valid. */
export function reportProviderOutage(logger: Logger, cause: unknown): UnavailableError {
  const error = new UnavailableError('The identity provider is unavailable');
  logger.warn({ err: cause }, error.message);
  return error;
}
