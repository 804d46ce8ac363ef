import { updateProvider } from '../../commands/providers.ts';
import type { ProviderRecord } from '../../domain/provider.ts';
import { normalizeUuid } from '../../domain/query-values.ts';
import { requireNames } from '../../fleet/lookup.ts';
import { type Call, createJsonReply, NO_CONTENT, type Reply } from '../call.ts';
import {
  createConcurrentUpdateError,
  type ErrorMap,
  formatUnknownProvider,
  HttpError,
  withErrorMap,
} from '../errors.ts';
import { sortStandardFirst } from '../names.ts';
import { getAggregatesSchema, getTraitsSchema } from '../schemas.ts';

// The aggregates and the traits of one provider.

function createGenerationConflict(): HttpError {
  return createConcurrentUpdateError(
    "Resource provider's generation already changed. Please update the generation and try again.",
  );
}

function createAggregatesReply({ version }: Call, { aggregates, generation }: ProviderRecord): Reply {
  const generationField = version.aggregateGenerations && { resource_provider_generation: generation };
  return createJsonReply({ aggregates, ...generationField }, Date.now());
}

function createTraitsReply({ traits, generation, updatedAt }: ProviderRecord): Reply {
  return createJsonReply({ traits: sortStandardFirst(traits), resource_provider_generation: generation }, updatedAt);
}

export async function listAggregates(call: Call): Promise<Reply> {
  return createAggregatesReply(call, (await call.requirePathProvider()).record);
}

export async function replaceAggregates(call: Call): Promise<Reply> {
  const { id } = await call.requirePathProvider();
  const body = call.parseBody(getAggregatesSchema);
  const [given, generation] = Array.isArray(body) ? [body, null] : [body.aggregates, body.resource_provider_generation];
  const aggregates = [...new Set(given.map((text) => normalizeUuid(text) ?? text))];
  const command = updateProvider({ id, generation, aggregates }, generation === null ? 'never' : 'always');
  const record = await withErrorMap({ providerGeneration: createGenerationConflict }, () => call.execute(command));
  return createAggregatesReply(call, { ...record, aggregates });
}

export async function listTraits(call: Call): Promise<Reply> {
  return createTraitsReply((await call.requirePathProvider(`${formatUnknownProvider(call.params.uuid)}: `)).record);
}

export async function replaceTraits(call: Call): Promise<Reply> {
  const { traits, resource_provider_generation: generation } = call.parseBody(getTraitsSchema);
  const { id, record } = await call.requirePathProvider();
  if (record.generation !== generation) throw createGenerationConflict();
  const errorMap: ErrorMap = {
    providerGeneration: createGenerationConflict,
    unknownTrait: ({ names }) => new HttpError(400, `No such trait ${[...new Set(names)].join(', ')}`),
  };
  return withErrorMap(errorMap, async () => {
    requireNames(await call.getFleet(), 'trait', traits, []);
    return createTraitsReply(await call.execute(updateProvider({ id, generation, traits })));
  });
}

export async function removeTraits(call: Call): Promise<Reply> {
  const { id } = await call.requirePathProvider();
  await call.execute(updateProvider({ id, traits: [] }));
  return NO_CONTENT;
}
