import type { IncomingMessage, RequestListener } from 'node:http';
import { join } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { serveStatic } from '@hono/node-server/serve-static';
import { Hono } from 'hono';

/** The prefix of every view and asset, which keeps them apart from the routes of a Placement API at the root. */
export const CONSOLE_PATH = '/console';

/** The same directory from src/server and from dist/server. */
const PACKAGE_DIRECTORY = join(import.meta.dirname, '..', '..');

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'font', 'img', 'connect'].map((type) => `${type}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

/** Whether a browser navigates to the URL. `text/html` is not sufficient: Java's HTTP client accepts it by default. */
export function isBrowserNavigation({ method, headers }: IncomingMessage): boolean {
  return method === 'GET' && (headers.accept ?? '').startsWith('text/html,application/xhtml+xml');
}

/** Serves the bundle without authentication. It contains no data: the page sends the token to the GraphQL API. */
export function createConsoleListener(errorHandler: () => Response): RequestListener {
  const app = new Hono()
    .use(async (context, next) => {
      await next();
      // An asset's file name contains the hash of its content.
      const isImmutable = context.res.ok && context.req.path.startsWith(`${CONSOLE_PATH}/assets/`);
      context.header('Cache-Control', isImmutable ? 'public, max-age=31536000, immutable' : 'no-store');
      context.header('Content-Security-Policy', CONTENT_SECURITY_POLICY);
      context.header('Referrer-Policy', 'no-referrer');
      context.header('X-Content-Type-Options', 'nosniff');
    })
    .get(
      `${CONSOLE_PATH}/assets/*`,
      serveStatic({ root: PACKAGE_DIRECTORY, rewriteRequestPath: (path) => `dist${path}` }),
      (context) => context.notFound(),
    )
    .get('*', serveStatic({ root: PACKAGE_DIRECTORY, path: 'dist/console/index.html' }), (context) =>
      context.text('The console is not built. Run "npm run build".', 404),
    );
  return getRequestListener(app.fetch, { errorHandler });
}
