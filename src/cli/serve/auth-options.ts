import { type Command, InvalidArgumentError, Option } from 'commander';
import { isLoopback } from '../../server/origin.ts';
import type { UnverifiedMode } from '../../service/auth/unverified.ts';
import { parseHttpUrl } from '../options.ts';

export type AuthFlags =
  | { readonly auth: 'token' | UnverifiedMode }
  | { readonly auth: 'keystone'; readonly keystoneUrl: string }
  | {
      readonly auth: 'jwt';
      readonly jwtIssuer: string;
      readonly jwtAudience: string;
      readonly jwtRolesClaim: string;
      readonly jwtProjectClaim: string;
    };

/** Adds the authentication options. An option that is named after a mode is valid only with that mode. */
export function addAuthOptions(command: Command): Command {
  const modeHelp = 'the authentication method; "none" and "noauth2" are for development, on loopback';
  const modes = new Option('--auth <mode>', modeHelp);
  return command
    .addOption(modes.choices(['token', 'jwt', 'keystone', 'none', 'noauth2']).default('token'))
    .option('--jwt-issuer <url>', 'the OpenID Connect provider, exactly as in the "iss" claim', parseIssuer)
    .option('--jwt-audience <name>', 'what the "aud" claim must hold', parseNonEmpty)
    .option('--jwt-roles-claim <name>', 'the claim that lists roles; may be a dotted path', parseNonEmpty, 'roles')
    .option('--jwt-project-claim <name>', 'the claim with the project, or "*" for all', parseNonEmpty, 'project_id')
    .option('--keystone-url <url>', "Keystone's address", parseHttpUrl)
    .hook('preAction', checkMode);
}

function checkMode(command: Command): void {
  const { auth } = command.opts<AuthFlags>();
  for (const option of command.options) {
    const mode = option.name().match(/^(jwt|keystone)-/)?.[1];
    const source = command.getOptionValueSource(option.attributeName());
    if (mode === auth && source === undefined) throw new Error(`--auth ${auth} needs ${option.long}`);
    if (mode && mode !== auth && source === 'cli') throw new Error(`${option.long} needs --auth ${mode}`);
  }
}

/** An empty audience, as from an unset variable, would disable the audience check. */
function parseNonEmpty(text: string): string {
  if (text.trim()) return text;
  throw new InvalidArgumentError('It must not be empty.');
}

function parseIssuer(text: string): string {
  const { protocol, hostname } = new URL(parseHttpUrl(text));
  if (protocol === 'https:' || isLoopback(hostname)) return text;
  throw new InvalidArgumentError('It must be https, or the signing keys could be replaced in transit.');
}
