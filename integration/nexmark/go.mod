module github.com/actord/actord/integration/nexmark

go 1.26.0

require github.com/actord/actord v0.0.0

replace github.com/actord/actord => ../..
