// Builds dist/, after installing the dependencies if they are missing. With --if-stale, only if a source has changed.
// package.json calls it from `postprepare`, which npm runs after an install in a checkout or a git dependency's clone.
// With a `prepare` script, npm would warn everyone who installs the package about an install script.
// It runs before anything is installed, so it imports Node.js's own modules only.
import { execSync } from 'node:child_process';
import { chmodSync, existsSync, globSync, rmSync, statSync, writeFileSync } from 'node:fs';

const SOURCES = ['src/**', 'prisma/**', 'schema.graphql', 'package.json', 'tsconfig.json'];
/** Written last, so that a failed or interrupted build counts as stale. */
const BUILD_MARKER = 'dist/.built';

function runCommand(command: string): void {
  // Standard output belongs to the command that runs after the build.
  execSync(command, { stdio: ['ignore', 2, 2] });
}

function isStale(): boolean {
  const builtAt = statSync(BUILD_MARKER, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return globSync(SOURCES).some((path) => statSync(path).mtimeMs > builtAt);
}

if (!existsSync('node_modules')) runCommand('npm ci --include=dev --ignore-scripts');
if (!process.argv.includes('--if-stale') || isStale()) {
  rmSync('dist', { recursive: true, force: true });
  runCommand('prisma generate --no-hints');
  runCommand('tsc');
  runCommand('node scripts/generate-console-types.ts');
  runCommand('vite build src/console');
  chmodSync('dist/cli.js', 0o755);
  writeFileSync(BUILD_MARKER, '');
}
