import { createToken, revokeToken } from '../commands/tokens.ts';
import { withFieldPath } from '../domain/errors.ts';
import type { Role as RoleShape } from '../domain/identity.ts';
import { labelInput, parseInput } from '../domain/input.ts';
import type { Caller as CallerShape } from '../service/auth/caller.ts';
import { generateSecret, hashSecret } from '../service/auth/token.ts';
import { buildVisibilityWhere } from '../service/visibility.ts';
import { builder } from './builder.ts';
import { defineConnection, Page } from './connection.ts';
import { ID_KEYS, readPage } from './database-page.ts';
import type { Models } from './models.ts';
import { defineMutation } from './mutation.ts';

const access = 'tokens:manage';

const Role = builder.enumType('Role', {
  description: 'What a token may do, under the default access rules.',
  values: {
    ADMIN: { value: 'admin', description: 'Everything.' },
    SERVICE: { value: 'service', description: 'Everything but changing policies, quotas and tokens.' },
    MEMBER: { value: 'member', description: 'Schedule, enqueue, release and read, in its own project.' },
    READER: { value: 'reader', description: 'Read its own project or, if it has none, the whole fleet.' },
  } as const satisfies Record<string, { value: RoleShape; description: string }>,
});

const Token = builder.prismaNode('Token', {
  description: 'A token that Berth has issued. Its secret is not stored.',
  id: { resolve: ({ id }) => id },
  findUnique: (id, context) => ({
    ...buildVisibilityWhere(context, 'token'),
    id: withFieldPath(['id'], () => parseInput(labelInput, id)),
  }),
  nullable: true,
  fields: (t) => ({
    id: t.exposeID('id', { description: 'Pass it to `revokeToken`.' }),
    name: t.exposeString('name', { description: 'The history shows it as the actor token:NAME:ID.' }),
    role: t.field({ type: Role, description: 'What it may do.', resolve: ({ role }) => role as RoleShape }),
    projectId: t.exposeID('projectId', { nullable: true, description: 'The only project that it can access.' }),
    expiresAt: t.expose('expiresAt', { type: 'DateTime', nullable: true, description: 'Null for never.' }),
    createdAt: t.expose('createdAt', { type: 'DateTime', description: 'When it was created.' }),
  }),
});

const TokenConnection = defineConnection(Token);

const Caller = builder.objectRef<CallerShape>('Caller').implement({
  description: 'The identity of an authenticated caller.',
  fields: (t) => ({
    name: t.exposeString('name', { description: 'As the history shows it.' }),
    roles: t.exposeStringList('roles', { description: 'Its effective roles, as named in the access rules.' }),
    projectId: t.exposeID('projectId', { nullable: true, description: 'Null if it has no project.' }),
    allowedActions: t.stringList({
      description: 'The actions that the access rules allow it in at least one project, such as `consumers:release`.',
      resolve: (_, __, context) => context.listAllowedActions(),
    }),
  }),
});

builder.queryFields((t) => ({
  caller: t.field({
    type: Caller,
    authScopes: { authenticated: true },
    description: "The identity of this request's token.",
    resolve: (_, __, { caller }) => caller,
  }),
  tokens: t.field({
    type: TokenConnection,
    authScopes: { access },
    description: 'The tokens that have not been revoked, including expired ones, by id.',
    args: t.arg.connectionArgs(),
    resolve(_, args, context) {
      const page = new Page<Models['Token']['Shape'], string>(args, ID_KEYS);
      return readPage(context, context.store.reads.prisma.token, page, {
        where: buildVisibilityWhere(context, 'token'),
      });
    },
  }),
}));

defineMutation('createToken', {
  description: 'Creates a token. This is the only time that its secret is shown.',
  access,
  // A retry could return the secret again only if it were stored.
  idempotent: false,
  input: (t) => ({
    name: t.string({ required: true, description: 'The history shows it as the actor token:NAME:ID.' }),
    role: t.field({ type: Role, required: true, description: 'What it may do.' }),
    projectId: t.id({ description: 'A member needs one, and a reader may have one.' }),
    expiresAt: t.field({ type: 'DateTime', description: 'By default it never expires.' }),
  }),
  async run(input, execute) {
    const secret = generateSecret();
    return { secret, token: await execute(createToken(input, hashSecret(secret))) };
  },
  payload: (t) => ({
    token: t.field({ type: Token, nullable: true, description: 'The token.', resolve: ({ result }) => result?.token }),
    secret: t.string({
      nullable: true,
      description: 'Send it as "Authorization: Bearer SECRET".',
      resolve: ({ result }) => result?.secret,
    }),
  }),
});

defineMutation('revokeToken', {
  description: 'Invalidates a token from the next request on, on every server, and ends its subscriptions.',
  access,
  input: (t) => ({ id: t.id({ required: true, description: 'Which token.' }) }),
  run: (input, execute) => execute(revokeToken(input)),
});
