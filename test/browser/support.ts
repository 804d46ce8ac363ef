import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { Server } from '../support/processes.ts';

export interface StartedServer extends AsyncDisposable {
  readonly origin: string;
  readonly adminToken: string;
  /** Runs an operation as the admin and returns its data. It throws on a GraphQL error or a user error. */
  execute(query: string, variables?: object): Promise<any>;
}

/** Runs `npm start`, and reads the console's URL and the admin token from its output. */
export async function runNpmStart(...args: string[]): Promise<StartedServer> {
  const { DATABASE_URL: _, ...env } = process.env;
  const server = new Server('npm start', 'npm', ['start', '--', '--port', '0', ...args], { env });
  const urlPattern = /(http\S+)\/#token=(\S+)\n/;
  await server.ready(async () => urlPattern.test(server.output));
  const [, origin, printedToken] = urlPattern.exec(server.output)!;
  // Unless its output is a terminal, a first start writes the token to a file and prints the path.
  const tokenFile = /token is in (\S+)\. /.exec(server.output)?.[1];
  const adminToken = tokenFile ? readFileSync(tokenFile, 'utf8').trim() : printedToken!;
  return {
    origin: origin!,
    adminToken,
    async execute(query, variables) {
      const headers = { authorization: `Bearer ${adminToken}`, 'content-type': 'application/json' };
      const response = await fetch(`${origin}/graphql`, {
        method: 'POST',
        headers,
        body: JSON.stringify({ query, variables }),
      });
      const { data, errors }: any = await response.json();
      assert.deepEqual(errors ?? Object.values<any>(data).flatMap((payload) => payload?.errors ?? []), []);
      return data;
    },
    [Symbol.asyncDispose]: () => server.stop(),
  };
}

export function launchChromium(): Promise<Browser> {
  return chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
  });
}

/** Opens a tab in a new context. `failures` collects its uncaught errors, and its blocked requests to other origins. */
export async function openPage(
  browser: Browser,
  origin: string,
  options: BrowserContextOptions,
): Promise<{ page: Page; failures: string[] }> {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const failures: string[] = [];
  await context.route(
    (url) => url.origin !== origin,
    (route) => {
      failures.push(`outside request: ${route.request().url()}`);
      return route.abort();
    },
  );
  page.on('pageerror', (error) => failures.push(`page error: ${error.message}`));
  return { page, failures };
}
