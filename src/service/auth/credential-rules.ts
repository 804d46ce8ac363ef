import type { RequestTarget } from './caller.ts';

/** An access rule of a Keystone application credential. */
export interface CredentialRule extends RequestTarget {
  readonly service: string;
}

const SERVICE_TYPE = 'placement';
/** Longer than any route of the Placement API. It bounds the time that matching takes. */
const MAX_PATH_LENGTH = 1024;

/**
 * Whether `rules` allow a Placement request to `target`. One GraphQL request can read and write anything, so without
 * a `target` only a rule for exactly POST /graphql allows it, and no wildcard does.
 */
export function isAllowedByRules(rules: readonly CredentialRule[], target: RequestTarget | undefined): boolean {
  return rules.some(({ service, method, path }) => {
    if (service !== SERVICE_TYPE) return false;
    if (!target) return method === 'POST' && path === '/graphql';
    return method === target.method && target.path.length <= MAX_PATH_LENGTH && matchesPattern(target.path, path);
  });
}

/**
 * In `pattern`, `{name}` and `*` match one or more characters other than "/", and `**` matches any text. A tenant
 * writes the pattern, so this tracks the set of reachable offsets: a regular expression could backtrack exponentially.
 */
function matchesPattern(path: string, pattern: string): boolean {
  let offsets = [0];
  for (const [token] of pattern.matchAll(/\{[^}]*\}|\*\*?|[^{}*]+/g)) {
    const starts = new Set(offsets);
    const isWildcard = /^[{*]/.test(token);
    offsets = [];
    let isInside = false;
    for (let offset = 0; offset <= path.length; offset++) {
      if (!isWildcard) {
        if (starts.has(offset) && path.startsWith(token, offset)) offsets.push(offset + token.length);
      } else if (token === '**') {
        isInside ||= starts.has(offset);
        if (isInside) offsets.push(offset);
      } else {
        isInside = (isInside || starts.has(offset)) && offset < path.length && path[offset] !== '/';
        if (isInside) offsets.push(offset + 1);
      }
    }
  }
  return offsets.includes(path.length);
}
