import type { Json } from '../../domain/policy.ts';
import type * as File from './description.ts';
import { normalizeTitle } from './spelling.ts';
import { asList, asNumber, asNumbers, asText, asTextList, parseCapability } from './yaml-scalars.ts';
import type { YamlValue } from './yaml-value.ts';

export const QUEUE_NUMBER_FIELDS = ['weight', 'maxTenantPriority', 'gracePeriodSeconds', 'minRunSeconds'] as const;

export function parsePolicy(value: YamlValue): File.PolicyInput {
  const fields = value.asFields('name', 'scope', 'priority', 'filters', 'weighers', 'strategy', 'allowedProjects');
  return {
    name: fields.name.asText(),
    scope: fields.scope.readOptional(parseScope),
    priority: fields.priority.readOptional(asNumber),
    filters: fields.filters.readOptional(asList)?.map((filter) => {
      const { name, options } = filter.asFields('name', 'options');
      return { name: name.asText(), options: parseRuleOptions(options) };
    }),
    weighers: fields.weighers.readOptional(asList)?.map((weigher) => {
      const { name, weight, options } = weigher.asFields('name', 'weight', 'options');
      return { name: name.asText(), weight: weight.readOptional(asNumber), options: options.asJson() };
    }),
    strategy: fields.strategy.readOptional(asText),
    allowedProjects: fields.allowedProjects.readOptional(asTextList),
  };
}

/** The operand of an equality test on a capability must be parsed like the capability: 1.10 differs from 1.1. */
function parseRuleOptions(value: YamlValue): Json {
  if (Array.isArray(value.value)) return value.asList().map(parseRuleOptions);
  if (!value.isMap) return value.asJson();
  const entries = value.asEntries();
  const isEquality = entries.some(([key, { value }]) => key === 'operator' && /^(EQ|NE|ONE_OF)$/.test(String(value)));
  const parseField = (key: string, field: YamlValue): Json =>
    isEquality && key === 'value' ? (parseCapability(field) as Json) : parseRuleOptions(field);
  return Object.fromEntries(entries.map(([key, field]) => [key, parseField(key, field)]));
}

function parseScope(value: YamlValue): File.PolicyInput['scope'] {
  const { aggregate, projectId, serviceClass } = value.asFields('aggregate', 'projectId', 'serviceClass');
  return {
    aggregateId: aggregate.readOptional(asText),
    projectId: projectId.readOptional(asText),
    serviceClass: serviceClass.readOptional(asText),
  };
}

function parseResourceLimit(value: YamlValue): File.QuotaInput['maximum'] {
  const { consumers, resources, traitResources } = value.asFields('consumers', 'resources', 'traitResources');
  return {
    traitResources: traitResources.readOptional((list) =>
      list.asList().map((entry) => {
        const { resourceClass, trait, amount } = entry.asFields('resourceClass', 'trait', 'amount');
        return { resourceClass: asText(resourceClass), trait: asText(trait), amount: asNumber(amount) };
      }),
    ),
    consumers: consumers.readOptional(asNumber),
    resources: resources.readOptional((map) =>
      map.asEntries().map(([resourceClass, amount]) => ({ resourceClass, amount: asNumber(amount) })),
    ),
  };
}

export function parseQueue(value: YamlValue): File.QueueInput {
  const { name, parent, projectId, minimum, maximum, ...numbers } = value.asFields(
    'name',
    'parent',
    'projectId',
    'minimum',
    'maximum',
    ...QUEUE_NUMBER_FIELDS,
  );
  return {
    name: name.asText(),
    parent: parent.readOptional(asText),
    projectId: projectId.readOptional(asText),
    minimum: minimum.readOptional(parseResourceLimit),
    maximum: maximum.readOptional(parseResourceLimit),
    ...asNumbers(numbers),
  };
}

export function parseQuota(value: YamlValue): File.QuotaInput {
  const { projectId, maximum } = value.asFields('projectId', 'maximum');
  return { projectId: projectId.asText(), maximum: parseResourceLimit(maximum) };
}

export function parseServerGroup(value: YamlValue): File.ServerGroupInput {
  const fields = value.asFields('projectId', 'name', 'policy', 'domain', 'maxPerDomain');
  return {
    projectId: fields.projectId.asText(),
    name: fields.name.asText(),
    policy: normalizeTitle(fields.policy.asText()) as File.ServerGroupInput['policy'],
    domain: fields.domain.readOptional(asText),
    maxPerDomain: fields.maxPerDomain.readOptional(asNumber),
  };
}
