package lifecycle

import "context"

// eachFront runs an action for every front of the application, up to the first for which it is not finished.
func eachFront(run Action) Action {
	return func(ctx context.Context, p *Pass) (result Result, err error) {
		for _, front := range p.App.Fronts() {
			through := *p
			through.App = front
			if result, err = run(ctx, &through); err != nil || !result.finished() {
				break
			}
		}
		return result, err
	}
}
