export interface Score {
  measure: string;
  /** The figures behind the result. */
  detail: string;
  result: number;
  unit: 'times' | 'MiB' | 's' | 'versions' | 'calls';
  target: number;
  moreIsBetter?: boolean;
}

export type Report = ReturnType<typeof createReport>;

export const whole = (value: number) => Math.round(value).toLocaleString('en');

const meets = ({ result, target, moreIsBetter }: Score) => (moreIsBetter ? result >= target : result <= target);

function table(head: string[], rows: string[][]) {
  if (rows.length === 0) return '';
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}

export function createReport() {
  const scores: Score[] = [];
  const figures: string[][] = [];

  function row(score: Score) {
    const { measure, detail, result, unit, target, moreIsBetter } = score;
    const against = `${moreIsBetter ? 'at least' : 'at most'} ${Number(target.toFixed(1))}: ${meets(score) ? 'met' : 'MISSED'}`;
    return [measure, detail, `${result.toFixed(unit === 'times' || unit === 's' ? 2 : 0)} ${unit}`, against];
  }

  const progress = (cells: string[]) => console.error(`  ${cells.join(' | ')}`);

  return {
    score(score: Score) {
      scores.push(score);
      progress(row(score));
    },
    /** A figure that has no target. */
    figure(measure: string, value: string) {
      figures.push([measure, value]);
      progress([measure, value]);
    },
    meetsEveryTarget: () => scores.every(meets),
    markdown: () =>
      [table(['Measure', 'Figures', 'Result', 'Target'], scores.map(row)), table(['Measure', 'Figures'], figures)]
        .filter(Boolean)
        .join('\n'),
  };
}
