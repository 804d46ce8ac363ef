import { GRAPHQL_PATH } from '../../graphql/app.ts';
import type { ServeOptions } from './options.ts';

/** The admin token that the first start created: its secret, or else the file that contains it. */
export interface InitialToken {
  readonly secret: string | undefined;
  readonly file: string | undefined;
}

export function formatStartupMessage(url: string, options: ServeOptions, token: InitialToken): string {
  return [
    `Berth is listening on ${url}${options.demo ? ' with an example fleet, and keeps nothing' : ''}`,
    `  Console               ${url}/${token.secret ? `#token=${token.secret}` : ''}`,
    `  GraphQL and GraphiQL  ${url}${GRAPHQL_PATH}`,
    `  Placement REST API    ${url}${options.placementPath}/`,
    ...formatTokenLines(url, token),
  ].join('\n');
}

function formatTokenLines(url: string, { secret, file }: InitialToken): string[] {
  const usage = 'GraphiQL takes the same #token=. Other clients send "Authorization: Bearer TOKEN".';
  if (secret) return ['', "The console's address contains the admin token, which is shown only once.", usage];
  if (!file) return [];
  const notice = `The admin token is in ${file}. Keep it somewhere safe, and delete that file.`;
  return ['', notice, `To use the console, open ${url}/#token=TOKEN`, usage];
}
