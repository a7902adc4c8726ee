"""The results of a segregation or a study, in the form that its pages, figures and views read."""
