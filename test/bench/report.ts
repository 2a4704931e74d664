export interface Score {
  measure: string;
  /** The figures behind the result. */
  detail: string;
  result: number;
  unit: 'times' | 'MiB';
  /** Where the goal is above the must, more is better. */
  must: number;
  goal: number;
}

export type Report = ReturnType<typeof createReport>;

export const whole = (value: number) => Math.round(value).toLocaleString('en');

const meets = ({ result, must, goal }: Score, limit: number) => (goal > must ? result >= limit : result <= limit);

function table(head: string[], rows: string[][]) {
  if (rows.length === 0) return '';
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}

export function createReport() {
  const scores: Score[] = [];
  const figures: string[][] = [];

  function row(score: Score) {
    const { measure, detail, result, unit, must, goal } = score;
    const against = (limit: number) => `${limit}: ${meets(score, limit) ? 'met' : 'MISSED'}`;
    return [measure, detail, `${result.toFixed(unit === 'MiB' ? 0 : 2)} ${unit}`, against(must), against(goal)];
  }

  return {
    score: (score: Score) => void scores.push(score),
    /** A figure that has no target. */
    figure: (measure: string, value: string) => void figures.push([measure, value]),
    meetsEveryMust: () => scores.every((score) => meets(score, score.must)),
    markdown: () =>
      [table(['Measure', 'Figures', 'Result', 'Must', 'Goal'], scores.map(row)), table(['Measure', 'Figures'], figures)]
        .filter(Boolean)
        .join('\n'),
  };
}
