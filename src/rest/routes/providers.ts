import { randomUUID } from 'node:crypto';
import type { Command } from '../../commands/command.ts';
import { createProvider, deleteProvider, updateProvider } from '../../commands/providers.ts';
import type { ProviderRecord } from '../../domain/provider.ts';
import { normalizeUuid, parseAggregates, parseResources, parseTraits, parseTree } from '../../domain/query-values.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { requireProvider } from '../../fleet/lookup.ts';
import type { Provider } from '../../fleet/provider.ts';
import { JsonWriter } from '../../lib/json-writer.ts';
import { filterProviders, providerFilterInput } from '../../search/provider-filter.ts';
import { type Call, createJsonReply, getLastModified, NO_CONTENT, type Reply } from '../call.ts';
import { type ErrorMap, formatUnknownProvider, formatUnknownTraits, HttpError, withErrorMap } from '../errors.ts';
import {
  getCreateProviderSchema,
  getProvidersQuerySchema,
  getUpdateProviderSchema,
  type ProviderBody,
} from '../schemas.ts';
import { FILTER_ERROR_MAP } from './candidates.ts';

const ANY_PROVIDER = providerFilterInput.parse({});
const UNKNOWN_PARENT = 'Object action create failed because: parent provider UUID does not exist.';

function formatProvider({ version, service }: Call, record: ProviderRecord, rootId: string): object {
  const { id } = record;
  const href = `${service.basePath}/resource_providers/${id}`;
  const parts = [
    'inventories',
    'usages',
    version.aggregates && 'aggregates',
    version.traits && 'traits',
    version.allocationsLink && 'allocations',
  ];
  return {
    uuid: id,
    name: record.name,
    generation: record.generation,
    links: [{ rel: 'self', href }, ...parts.filter(Boolean).map((rel) => ({ rel, href: `${href}/${rel}` }))],
    ...(version.nestedProviders && { parent_provider_uuid: record.parentId, root_provider_uuid: rootId }),
  };
}

function createProviderReply(call: Call, { record, host }: Provider): Reply {
  return createJsonReply(formatProvider(call, record, host.root.id), record.updatedAt);
}

async function createListReply(call: Call, providers: Iterable<Provider>): Promise<Reply> {
  // Captured first, because the index may change while the reply is written.
  const found = Array.from(providers, ({ record, host }) => ({ record, rootId: host.root.id }));
  const writer = new JsonWriter().write('{"resource_providers":[');
  await writer.writeItems(found, ({ record, rootId }) => JSON.stringify(formatProvider(call, record, rootId)));
  return { body: writer.write(']}').toBytes(), modifiedAt: getLastModified(found.map(({ record }) => record)) };
}

/** Executes `command`, and formats its provider in the same transaction, unaffected by later writes. */
function executeAndReply(call: Call, command: Command<ProviderRecord>, check?: (fleet: Fleet) => void): Promise<Reply> {
  return call.execute({
    ...command,
    run(transaction, services) {
      check?.(transaction.fleet);
      return createProviderReply(call, requireProvider(transaction.fleet, command.run(transaction, services).id, []));
    },
  });
}

function parseParentId({ parent_provider_uuid: parent }: ProviderBody): string | null | undefined {
  return parent && normalizeUuid(parent);
}

function createDuplicateError(what: string): HttpError {
  return new HttpError(409, `Conflicting resource provider ${what} already exists.`, { code: 'duplicate_name' });
}

export async function listProviders(call: Call): Promise<Reply> {
  const { query, version } = call;
  const { name, uuid, resources, in_tree: tree } = call.parseQuery(getProvidersQuerySchema);
  const filter = {
    ...ANY_PROVIDER,
    aggregates: parseAggregates('member_of', query.get('member_of') ?? [], version),
    traits: parseTraits(query.get('required') ?? [], version),
    resources: resources === undefined ? [] : parseResources(resources),
    ids: uuid ? [normalizeUuid(uuid) ?? uuid] : null,
    inTree: tree ? parseTree(tree) : null,
  };
  const fleet = await call.getFleet();
  // A name may itself begin or end with a space.
  const untrimmedName = query.get('name')?.at(-1) ?? '';
  const requestedName = fleet.trees.findByName(untrimmedName).length > 0 ? untrimmedName : name || null;
  const errorMap: ErrorMap = {
    ...FILTER_ERROR_MAP,
    unknownTrait: (reason) =>
      new HttpError(400, `Invalid trait(s) in "required" parameter: ${formatUnknownTraits(reason)}`),
  };
  return withErrorMap(errorMap, () =>
    createListReply(call, filterProviders(fleet, { ...filter, name: requestedName })),
  );
}

export async function getProvider(call: Call): Promise<Reply> {
  return createProviderReply(call, await call.requirePathProvider());
}

export async function postProvider(call: Call): Promise<Reply> {
  const body = call.parseBody(getCreateProviderSchema);
  const { name } = body;
  const id = normalizeUuid(body.uuid ?? '') ?? randomUUID();
  const parentId = parseParentId(body);
  const createSaveError = (cause: string): HttpError =>
    new HttpError(400, `Unable to create resource provider "${name}", ${id}: ${cause}`);
  if (name === '') throw createSaveError('Object action create failed because: name is required');
  if (parentId === id) {
    throw createSaveError(
      'Object action create failed because: parent provider UUID cannot be same as UUID. ' +
        'Please set parent provider UUID to None if there is no parent.',
    );
  }
  // Nova recognises a duplicate name by this error, so it is checked before a duplicate id.
  const checkNameIsFree = ({ trees }: Fleet): void => {
    if (parentId && !trees.get(parentId)) throw createSaveError(UNKNOWN_PARENT);
    if (trees.findByName(name).length > 0) throw createDuplicateError(`name: ${name}`);
  };
  const reply = await withErrorMap({ duplicateId: () => createDuplicateError(`uuid: ${id}`) }, () =>
    executeAndReply(call, createProvider({ id, name, parentId }), checkNameIsFree),
  );
  return { ...(call.version.createGivesProvider ? reply : { status: 201 }), location: `/resource_providers/${id}` };
}

export async function putProvider(call: Call): Promise<Reply> {
  const { id } = await call.requirePathProvider();
  const body = call.parseBody(getUpdateProviderSchema);
  const parentId = parseParentId(body);
  const createSaveError = (cause: string): HttpError =>
    new HttpError(400, `Unable to save resource provider ${id}: ${cause}`);
  const createNotAllowedError = (what: string): HttpError =>
    createSaveError(`Object action update failed because: ${what} allowed.`);
  const checkKeepsParent = ({ trees }: Fleet): void => {
    const current = trees.get(id)?.record.parentId;
    if (call.version.reparenting || !current || parentId === undefined || parentId === current) return;
    if (parentId === null) throw createNotAllowedError('un-parenting a provider is not currently');
    if (trees.get(parentId)) throw createNotAllowedError('re-parenting a provider is not currently');
  };
  const errorMap: ErrorMap = {
    duplicateName: ({ name }) => createDuplicateError(name),
    unknownParent: () => createSaveError(UNKNOWN_PARENT),
    cycle: () => createNotAllowedError('creating loop in the provider tree is not'),
  };
  return withErrorMap(errorMap, () =>
    executeAndReply(call, updateProvider({ id, name: body.name, parentId }, 'never'), checkKeepsParent),
  );
}

export async function removeProvider(call: Call): Promise<Reply> {
  const { uuid } = call.params;
  const createNotFoundError = (): HttpError => new HttpError(404, `${formatUnknownProvider(uuid)} for delete`);
  const id = normalizeUuid(uuid);
  if (!id) throw createNotFoundError();
  const errorMap: ErrorMap = {
    unknownProvider: createNotFoundError,
    providerInUse: () =>
      new HttpError(409, `Unable to delete resource provider ${uuid}: Resource provider has allocations.`, {
        code: 'resource_provider.inuse',
      }),
    providerHasChildren: () =>
      new HttpError(409, `Unable to delete parent resource provider ${uuid}: It has child resource providers.`, {
        code: 'resource_provider.cannot_delete_parent',
      }),
  };
  await withErrorMap(errorMap, () => call.execute(deleteProvider({ id })));
  return NO_CONTENT;
}
