import { type ReactNode, useState } from 'react';
import { MovesInProgressDocument } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { useLiveQuery } from '../../api/use-live-query.ts';
import { Field } from '../../components/fields.tsx';
import { Card, Page } from '../../components/page.tsx';
import { QueryResult } from '../../components/states.tsx';
import { formatNumber } from '../../utils/format.ts';
import { useUrlParameters } from '../../utils/urls.ts';
import { EndMoveButtons, MoveTable } from './move-table.tsx';
import { OBJECTIVES } from './objectives.ts';
import { PlanPreview } from './plan-preview.tsx';

function PlanForm({ onSubmit }: { onSubmit: () => void }): ReactNode {
  const [parameters, setParameters] = useUrlParameters();
  const [name, setName] = useState(parameters.objective ?? 'drain');
  const argument = OBJECTIVES.get(name)?.argument;
  return (
    <form
      className="row"
      onSubmit={(event) => {
        event.preventDefault();
        setParameters({
          objective: name,
          argument: new FormData(event.currentTarget).get('argument')?.toString(),
          class: null,
        });
        onSubmit();
      }}
    >
      <Field label="Objective">
        <select value={name} onChange={({ target }) => setName(target.value)}>
          {Array.from(OBJECTIVES, ([value, { label }]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      </Field>
      {argument && (
        <Field key={name} label={argument.label} isWide>
          <input
            name="argument"
            required
            spellCheck={false}
            defaultValue={name === parameters.objective ? parameters.argument : argument.defaultValue}
          />
        </Field>
      )}
      <button type="submit">Preview</button>
    </form>
  );
}

export function MovesView(): ReactNode {
  const canMove = usePermissions()('consumers:claim');
  const [{ objective: name = '', argument = '' }] = useUrlParameters();
  const [submitCount, setSubmitCount] = useState(0);
  const objective = OBJECTIVES.get(name);
  const result = useLiveQuery({ query: MovesInProgressDocument });
  const moves = result.data?.consumers.nodes.flatMap(({ move }) => move ?? []) ?? [];
  const consumerIds = moves.map(({ consumerId }) => consumerId);
  const totalCount = result.data?.consumers.totalCount ?? 0;
  return (
    <Page title="Moves" description="Berth plans and records moves. Your orchestrator migrates the workloads.">
      <Card title="Plan" description="A preview changes nothing. A drain does not cordon its hosts.">
        <PlanForm key={`${name} ${argument}`} onSubmit={() => setSubmitCount(submitCount + 1)} />
      </Card>
      {objective && (
        <PlanPreview
          key={`${name} ${argument} ${submitCount}`}
          objective={objective}
          argument={argument}
          movingIds={new Set(consumerIds)}
        />
      )}
      <Card
        title="In progress"
        description={
          totalCount > moves.length && `The first ${formatNumber(moves.length)} of ${formatNumber(totalCount)}`
        }
        actions={canMove && moves.length > 1 && <EndMoveButtons consumerIds={consumerIds} />}
      >
        <QueryResult result={result}>
          {() => <MoveTable label="Moves in progress" moves={moves} hasActions={canMove} />}
        </QueryResult>
      </Card>
    </Page>
  );
}
