import { type CSSProperties, type ReactNode, use, useState } from 'react';
import type { PageFragment } from '../api/generated.ts';
import { useUrlParameters } from '../utils/urls.ts';
import { EmptyState, OperationKeyContext } from './states.tsx';

export interface Column<Row> {
  readonly header: string;
  /** A percentage of the table. Widths never depend on the content, so an update cannot move a column. */
  readonly width?: number;
  readonly align?: 'end';
  readonly render: (row: Row) => ReactNode;
}

interface TableProps<Row> {
  readonly label: string;
  /** A false entry is omitted. */
  readonly columns: readonly (Column<Row> | false)[];
  readonly rows: readonly Row[];
  readonly getKey: (row: Row) => string;
  readonly emptyText: string;
}

/**
 * While the pointer moves over the table, or the keyboard focus is in it, rows keep their positions: values update in
 * place, a row that has left the list is struck through, and a new row is appended.
 */
export function Table<Row>({ label, columns, rows, getKey, emptyText }: TableProps<Row>): ReactNode {
  const [pinned, setPinned] = useState<{ listKey: string; rows: readonly Row[] } | null>(null);
  // Another page or filter has unrelated rows.
  const listKey = `${use(OperationKeyContext)} ${location.search}`;
  const pinnedRows = pinned?.listKey === listKey ? pinned.rows : [];
  const indexRows = (list: readonly Row[]): Map<string, Row> => new Map(list.map((row) => [getKey(row), row]));
  const currentRows = indexRows(rows);
  const visibleRows = indexRows([...pinnedRows, ...rows]);
  if (visibleRows.size === 0) return <EmptyState>{emptyText}</EmptyState>;

  const pinRows = (): unknown => pinnedRows.length === 0 && setPinned({ listKey, rows });
  const visibleColumns = columns.filter((column) => column !== false);
  return (
    <section
      className="table-scroller"
      aria-label={`${label} table`}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: a scrollable region must be focusable.
      tabIndex={0}
      onPointerMove={pinRows}
      onPointerLeave={({ currentTarget }) => currentTarget.querySelector(':focus-visible') || setPinned(null)}
      onFocus={({ target }) => target.matches(':focus-visible') && pinRows()}
      onBlur={({ currentTarget, relatedTarget }) => currentTarget.contains(relatedTarget) || setPinned(null)}
    >
      <table aria-label={label} style={{ '--column-count': visibleColumns.length } as CSSProperties}>
        <thead>
          <tr>
            {visibleColumns.map(({ header, width, align }) => (
              <th key={header} title={header} className={align} style={{ width: width && `${width}%` }}>
                {header}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {Array.from(visibleRows, ([key, row]) => (
            <tr key={key} className={currentRows.has(key) ? undefined : 'deleted'}>
              {visibleColumns.map(({ header, align, render }) => (
                <td key={header} className={align} data-header={header}>
                  <div>{render(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

export const PAGE_SIZE = 50;

/** Stores the cursor in the URL's `after` parameter, so the browser's Back button returns to the previous page. */
export function Pagination({ pageInfo }: { pageInfo: PageFragment }): ReactNode {
  const [{ after }, setParameters] = useUrlParameters();
  if (!after && !pageInfo.hasNextPage) return null;
  return (
    <div className="row end">
      <button type="button" disabled={!after} onClick={() => setParameters({})}>
        First page
      </button>
      <button
        type="button"
        disabled={!pageInfo.hasNextPage}
        onClick={() => setParameters({ after: pageInfo.endCursor })}
      >
        Next page
      </button>
    </div>
  );
}
