import type { ReactNode } from 'react';
import { client } from '../../api/client.ts';
import { SetCordonDocument, type TreeProviderFragment } from '../../api/generated.ts';
import { usePermissions } from '../../api/session.ts';
import { OperationButton } from '../../components/operations.tsx';

interface CordonButtonProps {
  readonly provider: Pick<TreeProviderFragment, 'id' | 'name' | 'cordonReason'>;
  readonly className?: string;
}

export function CordonButton({ provider: { id, name, cordonReason }, className }: CordonButtonProps): ReactNode {
  if (!usePermissions()('providers:write')) return null;
  return cordonReason === null ? (
    <OperationButton
      className={className}
      title={`Cordon ${name}?`}
      description="The scheduler places nothing new on it or its descendants. Its consumers keep their allocations."
      confirmLabel="Cordon"
      inputLabel="Reason"
      execute={(reason) => client.mutation(SetCordonDocument, { id, cordonReason: reason })}
    />
  ) : (
    <OperationButton
      className={className}
      title={`Uncordon ${name}?`}
      description={`The scheduler can use it again at once. The reason for the cordon is: ${cordonReason}`}
      confirmLabel="Uncordon"
      execute={() => client.mutation(SetCordonDocument, { id, cordonReason: null })}
    />
  );
}
