# Print the seconds that rgsepd takes for its whole study of the BodyMap example, A against B.
suppressMessages(library(rgsepd))
data(IlluminaBodymap)
data(IlluminaBodymapMeta)
set.seed(1)
study <- GSEPD_INIT(tempfile(), round(IlluminaBodymap), IlluminaBodymapMeta)
study <- GSEPD_ChangeConditions(study, c("A", "B"))
study$QUIET <- TRUE
cat("\n", system.time(suppressMessages(GSEPD_Process(study)))[["elapsed"]], "\n")
